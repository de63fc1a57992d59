//! Setting a switch's port, and finding out what came of it.

use ibscope_common::mad::port_change::PortChange;
use ibscope_common::mad::smp::PortInfo;
use ibscope_common::mad::{MadError, method};
use ibscope_common::topology::PortState;
use ibscope_core::model::{ChangeOutcome, PortOrder};

use super::Poller;

const NEEDS_KEY: &str =
    "the switch did not answer. A change needs the M_Key even where reading does not, so check m_key_file";

impl Poller {
    pub(super) async fn change_port(&self, order: &PortOrder) -> ChangeOutcome {
        self.try_change(order).await.unwrap_or_else(ChangeOutcome::Failed)
    }

    /// It fails only before the Set, or when the switch refuses that.
    async fn try_change(&self, order: &PortOrder) -> Result<ChangeOutcome, String> {
        let (guid, change) = (order.port.guid, order.change);
        let unread = |error: MadError| format!("its switch cannot be read: {error}");
        let (to, _) = self
            .reach(&order.switch)
            .await
            .map_err(unread)?
            .ok_or("it takes an SMP, and none may be sent to its switch")?;
        let lid_port: PortInfo = self.client.get(guid, &to, 0).await.map_err(unread)?;
        let modifier = u32::from(order.port.port)
            | if lid_port.has_extended_speeds() { PortInfo::KNOWS_EXTENDED_SPEEDS } else { 0 };
        let before: PortInfo = self.client.get(guid, &to, modifier).await.map_err(unread)?;
        let Some(request) = change.request(&before, &lid_port)? else { return Ok(ChangeOutcome::Unchanged) };
        if order.dry_run {
            return Ok(ChangeOutcome::Applied);
        }
        let answer = self.client.ask(method::SET, guid, &to, modifier, &request).await;
        if let Err(MadError::Status(status)) = answer {
            return Err(format!("the switch refused it with status {status:#06x}"));
        }
        let after = self.client.get::<PortInfo>(guid, &to, modifier).await;
        let shows_change = match (change, &after) {
            (PortChange::Disable, Ok(after)) => Some(after.state() == PortState::Disabled),
            (PortChange::Enable, Ok(after)) => Some(after.state() != PortState::Disabled),
            _ => None,
        };
        Ok(match (answer, shows_change) {
            (_, Some(true)) | (Ok(_), None) => ChangeOutcome::Applied,
            (Ok(_), Some(false)) => ChangeOutcome::Failed("the switch agreed, but the port is as before".to_owned()),
            (Err(MadError::Timeout), Some(false)) => ChangeOutcome::Failed(NEEDS_KEY.to_owned()),
            (Err(error), Some(false)) => ChangeOutcome::Failed(error.to_string()),
            (Err(MadError::Timeout), None) if self.has_cut_its_own_path(order, before.state()).await => {
                ChangeOutcome::Applied
            }
            (Err(MadError::Timeout), None) if after.is_ok() => ChangeOutcome::Unknown(NEEDS_KEY.to_owned()),
            (Err(error), None) => {
                ChangeOutcome::Unknown(format!("the switch answered neither the change nor a read after it: {error}"))
            }
        })
    }

    /// Whether the way to the switch led over the port's own link, and the near end shows that the link was lost.
    async fn has_cut_its_own_path(&self, order: &PortOrder, before: PortState) -> bool {
        let Some((node, port)) = &order.upstream else { return false };
        let Ok(Some((to, _))) = self.reach(node).await else { return false };
        let near = self.client.get::<PortInfo>(node.lid_port.guid, &to, u32::from(*port)).await;
        // A link that has trained again waits for the subnet manager, but so may one that was never active.
        near.is_ok_and(|near| {
            !near.state().has_link() || (before == PortState::Active && near.state() != PortState::Active)
        })
    }
}
