//! The one line on a terminal that says what is being waited for. Any other output replaces it.

use std::sync::atomic::{AtomicBool, Ordering};

use borg_contract::values::text::printable;
use dialoguer::console::{Term, truncate_str};

static IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Returns whether all of `text` can be seen, which it cannot without a terminal.
pub fn show(text: &str) -> bool {
    let (terminal, text) = (Term::stderr(), printable(text));
    if !terminal.is_term() {
        return false;
    }
    // A line that wraps could not be erased.
    let shown = truncate_str(&text, usize::from(terminal.size().1).saturating_sub(1), "...");
    IS_SHOWN.store(true, Ordering::Relaxed);
    terminal.clear_line().and_then(|()| terminal.write_str(&shown)).is_ok() && shown == text
}

pub fn clear() {
    if IS_SHOWN.swap(false, Ordering::Relaxed) {
        // There is nowhere to report that standard error is closed.
        let _ = Term::stderr().clear_line();
    }
}
