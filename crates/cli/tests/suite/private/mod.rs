//! With no option set, secrets and conversations stay with their owner.

mod secrets;
