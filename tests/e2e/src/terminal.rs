//! A real terminal of 80 columns, through a tmux server of the test's own.

use crate::{Run, Sandbox, eventually};

pub struct Terminal<'a>(&'a Sandbox);

impl<'a> Terminal<'a> {
    pub fn new(sandbox: &'a Sandbox) -> Self {
        let terminal = Self(sandbox);
        terminal.tmux("-f /dev/null new-session -d -x 80 -y 60 env PS1=ready> bash --norc").ok();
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

    /// Clears the screen, and starts `command`.
    #[track_caller]
    pub fn start(&self, command: &str, question: &str) {
        self.press("C-l");
        eventually("the screen is clear", || self.screen().trim() == "ready>");
        self.enter(command);
        self.until_shown(question);
    }

    /// Waits for the shell prompt, then checks the exit code and that the terminal's settings were restored.
    #[track_caller]
    pub fn expect_exit(&self, code: i32) {
        eventually("the shell is back", || self.screen().trim_end().ends_with("ready>"));
        self.enter("echo code=$? raw=$(stty | grep -cwE -e '-(icanon|echo|isig)').");
        eventually("the shell has answered", || self.screen().contains("\ncode="));
        assert!(self.screen().contains(&format!("\ncode={code} raw=0.")));
        assert_eq!(self.tmux("display-message -p #{cursor_flag}").ok().stdout, "1\n", "the cursor is hidden");
    }

    pub fn has_colour(&self) -> bool {
        self.tmux("capture-pane -p -e").ok().stdout.contains('\x1b')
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
