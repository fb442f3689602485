//! Warns of answers that gave a reader less than it could have had.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::core::policy::degradation::Degradation;
use crate::core::policy::redact;
use crate::core::time::{MINUTE, Time};
use crate::proxy::RequestContext;

/// For each cause, when it was last logged and how many answers it has had since.
#[derive(Default)]
pub struct Warnings(Mutex<HashMap<Degradation, (Time, u64)>>);

impl Warnings {
    /// Each cause is logged once a minute. A failing feed is left out, because its fetch has logged the cause.
    pub fn note(&self, cause: Degradation, context: &RequestContext, now: Time) {
        if cause == Degradation::Failing {
            return;
        }
        let answers = {
            let mut causes = self.0.lock();
            let (logged, answers) = causes.entry(cause).or_default();
            *answers += 1;
            if now.is_within(MINUTE, *logged) {
                return;
            }
            *logged = now;
            std::mem::take(answers)
        };
        let path = redact::target(context.request.uri.path());
        tracing::warn!(host = ?context.host, ?path, answers, "{cause}");
    }
}
