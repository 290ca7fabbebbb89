//! Tests that stop the operator or remove the CRD, and so run one at a time.

mod installation;
mod operator;
mod restarts;
mod running;
