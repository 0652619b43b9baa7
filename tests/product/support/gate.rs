//! Holds an upstream's responses until a test releases them.

use std::{
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    /// The timeout lets a failed test end.
    pub fn wait_until_open(&self) {
        let (is_open, condition) = &*self.0;
        drop(condition.wait_timeout_while(is_open.lock().unwrap(), Duration::from_secs(25), |is_open| !*is_open));
    }
}
