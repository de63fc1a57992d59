use tokio::process::Child;

/// Kills a program and all that it started, unless it has ended by itself.
pub struct ProcessGroup(Option<u32>);

impl ProcessGroup {
    /// Of a child that was started in a group of its own.
    pub fn of(child: &Child) -> Self {
        Self(child.id())
    }

    pub fn has_ended(&mut self) {
        self.0 = None;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.0.into_iter().for_each(ibscope_common::kill_process_group);
    }
}
