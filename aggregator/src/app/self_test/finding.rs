//! What a self-test finds.

use ibscope_common::topology::NodeKind;
use ibscope_core::model::End;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckResult {
    Unknown,
    Pass,
    Fail,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub result: CheckResult,
    /// How many ports or devices gave that result, and how many were tried.
    pub count: usize,
    pub tried: usize,
    /// Of the first of those. It has no name, GUID or serial in it.
    pub detail: String,
    /// Where it fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Box<End>>,
    /// What another program has printed, which may have names in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl Finding {
    pub fn pass(detail: impl Into<String>) -> Self {
        Self { check: "", result: CheckResult::Pass, count: 1, tried: 1, detail: detail.into(), at: None, output: None }
    }

    pub fn unknown(why: impl Into<String>) -> Self {
        Self { result: CheckResult::Unknown, ..Self::pass(why) }
    }

    pub fn fail(at: End, detail: impl Into<String>) -> Self {
        Self { result: CheckResult::Fail, at: Some(Box::new(at)), ..Self::pass(detail) }
    }

    /// One failure outweighs all passes, and a pass all that is unknown. `None` if `check` applies to nothing.
    pub fn of_all(check: &'static str, tries: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut tries: Vec<Self> = tries.into_iter().collect();
        let (tried, result) = (tries.len(), tries.iter().map(|one| one.result).max()?);
        tries.retain(|one| one.result == result);
        Some(Self { check, count: tries.len(), tried, ..tries.swap_remove(0) })
    }
}

/// Devices that should all behave alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Model {
    pub kind: NodeKind,
    pub vendor_id: u32,
    pub device_id: u16,
    pub chip: Option<String>,
    pub model: Option<String>,
    pub psid: Option<String>,
    pub firmware: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ModelFindings {
    #[serde(flatten)]
    pub model: Model,
    pub devices: usize,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SelfTest {
    pub version: &'static str,
    /// It passes only if nothing fails, and some reading agreed with that of another program.
    pub result: CheckResult,
    /// Of this host and of the whole fabric.
    pub findings: Vec<Finding>,
    pub models: Vec<ModelFindings>,
    /// What no reading can show.
    pub never_tried: &'static [&'static str],
}

impl SelfTest {
    pub fn all(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(self.models.iter().flat_map(|model| &model.findings))
    }

    pub fn without_names(mut self) -> Self {
        for finding in self.findings.iter_mut().chain(self.models.iter_mut().flat_map(|model| &mut model.findings)) {
            finding.at = None;
            finding.output = None;
        }
        self
    }
}
