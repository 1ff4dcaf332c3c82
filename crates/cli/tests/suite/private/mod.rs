//! With no option set, secrets and conversations stay with their owner.

mod addresses;
mod other_users;
mod secrets;
