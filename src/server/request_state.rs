//! `requestState`: encrypted state that a client carries between the rounds of one request.

use serde::{Deserialize, Serialize};

use crate::{
    auth::seal,
    catalog::{Error, ErrorKind},
    protocol::Object,
    runtime::run_on_thread,
    store::{Records, get_unix_time},
};

#[derive(Serialize, Deserialize)]
pub struct RequestState {
    pub expires: u64,
    pub round: usize,
    /// The keys that the next responses may have.
    pub requested_keys: Vec<String>,
    /// From earlier rounds.
    pub responses: Object,
}

impl RequestState {
    pub async fn seal(self, records: Records, subject: String) -> Result<String, Error> {
        run_on_thread(move || seal::seal_value(&records, &subject, &self).map_err(Error::from_store_error)).await
    }

    /// Also returns whether this is the first use of `sealed`, among all daemons.
    pub async fn open(
        records: Records,
        subject: String,
        sealed: String,
        is_single_use: bool,
    ) -> Result<(Self, bool), Error> {
        let reject = |reason| {
            let message = format!("The requestState {reason}. Start the request again without it.");
            Err(Error::with_kind(ErrorKind::InvalidInput, message))
        };
        run_on_thread(move || {
            let Some(state) = seal::open_value::<Self>(&records, &subject, &sealed).map_err(Error::from_store_error)?
            else {
                return reject("was altered, or belongs to another request, caller or definition of the tool");
            };
            if get_unix_time() > state.expires {
                return reject("has expired");
            }
            match seal::mark_token_used(&records, &sealed, state.expires).map_err(Error::from_store_error)? {
                false if is_single_use => reject("has been used already"),
                is_first_use => Ok((state, is_first_use)),
            }
        })
        .await
    }
}
