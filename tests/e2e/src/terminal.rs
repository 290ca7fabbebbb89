//! A real terminal of 80 columns, through a tmux server of the test's own.

use crate::{Run, Sandbox, eventually};

pub struct Terminal<'a>(&'a Sandbox);

impl<'a> Terminal<'a> {
    pub fn new(sandbox: &'a Sandbox) -> Self {
        let terminal = Self(sandbox);
        terminal.tmux("-f /dev/null new-session -d -x 80 -y 60 sh").ok();
        terminal
    }

    /// Types `line` and Enter.
    pub fn enter(&self, line: &str) {
        self.tmux("send-keys -l").arg(line).ok();
        self.press("Enter");
    }

    /// Presses keys by tmux's names for them.
    pub fn press(&self, keys: &str) {
        self.tmux("send-keys").words(keys).ok();
    }

    #[track_caller]
    pub fn until_shown(&self, text: &str) {
        eventually(&format!("the terminal shows {text:?}"), || self.screen().contains(text));
    }

    pub fn screen(&self) -> String {
        self.tmux("capture-pane -p -J").ok().stdout
    }

    fn tmux(&self, arguments: &str) -> Run {
        self.0.run("tmux -S tmux.socket").words(arguments)
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.tmux("capture-pane -p -J").output().stdout);
        }
        self.tmux("kill-server").output();
    }
}
