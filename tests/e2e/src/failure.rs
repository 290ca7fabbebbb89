//! Keeps the message of a thread's panic, which a destructor cannot see otherwise.

use std::{cell::RefCell, panic, sync::Once};

thread_local!(static LAST: RefCell<String> = RefCell::default());

pub fn remember_from_now_on() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |failure| {
            LAST.set(failure.to_string());
            print(failure);
        }));
    });
}

pub fn last() -> String {
    LAST.take()
}
