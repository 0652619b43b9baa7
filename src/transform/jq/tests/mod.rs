mod compatibility;
mod limits;
mod support;
