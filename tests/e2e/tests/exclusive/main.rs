//! Tests that stop, replace or remove the operator or the CRDs, and so run one at a time.

mod installation;
mod operator;
mod packages;
mod restarts;
mod running;
mod upgrade;
