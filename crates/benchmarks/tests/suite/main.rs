//! The tests of the public API, as one program so that it links once.

#![cfg(test)]

mod bad_files;
mod beam;
mod custom;
mod fixtures;
mod goldens;
mod judging;
mod loading;
mod locomo;
mod longmemeval;
mod personamem;
mod prompts;
mod real_data;
mod records;
mod replies;
mod sampling;
