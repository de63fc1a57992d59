//! Headless browsers, used as a person would use them.

mod driver;

use driver::Driver;
use serde_json::{Value, json};

use crate::{wait_for, wait_until};

pub struct Browser(Driver);

impl Browser {
    pub const TAB: char = '\u{e004}';
    pub const ENTER: char = '\u{e007}';
    const CONTROL: char = '\u{e009}';

    pub fn chromium() -> Self {
        Self(Driver::chromium())
    }

    pub fn firefox() -> Self {
        Self(Driver::firefox())
    }

    /// Only Chromium can be that narrow.
    pub fn phone(width: u32) -> Self {
        let (browser, screen) =
            (Self::chromium(), json!({"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": false}));
        browser
            .0
            .order("goog/cdp/execute", "", &json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen}))
            .unwrap();
        browser
    }

    pub fn open(&self, url: &str) {
        self.0.order("url", "Navigate", &json!({"url": url})).unwrap();
    }

    /// The page may be on its way to another.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return [{expression}]"), "args": []});
        wait_for(expression, || self.0.order("execute/sync", "ExecuteScript", &script).ok()?.get(0).cloned())
    }

    #[track_caller]
    pub fn string(&self, expression: &str) -> String {
        self.evaluate(expression).as_str().unwrap().to_owned()
    }

    pub fn text(&self, selector: &str) -> String {
        self.string(&format!("document.querySelector({selector:?})?.textContent ?? ''"))
    }

    /// Of all that match.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self.evaluate(&format!("[...document.querySelectorAll({selector:?})].map(one => one.textContent)"));
        serde_json::from_value(texts).unwrap()
    }

    pub fn count(&self, selector: &str) -> usize {
        self.texts(selector).len()
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, wanted: &str) {
        wait_until(&format!("{wanted:?} in {selector}"), || {
            self.texts(selector).iter().any(|text| text.contains(wanted))
        });
    }

    #[track_caller]
    pub fn await_refresh(&self) {
        let before = self.text("footer");
        wait_until("the page to refresh itself", || self.text("footer") != before);
    }

    /// The page may change between finding an element and using it.
    #[track_caller]
    fn act(&self, xpath: &str, (path, name): (&str, &str), text: &str) {
        wait_for(xpath, || {
            let found = self.0.order("element", "FindElement", &json!({"using": "xpath", "value": xpath})).ok()?;
            let id = found.as_object()?.values().next()?.as_str()?;
            self.0.order(&format!("element/{id}/{path}"), name, &json!({"id": id, "text": text})).ok()
        });
    }

    #[track_caller]
    pub fn click(&self, xpath: &str) {
        self.act(xpath, ("click", "ElementClick"), "");
    }

    /// In the place of what the field holds.
    #[track_caller]
    pub fn fill(&self, xpath: &str, text: &str) {
        self.act(xpath, ("clear", "ElementClear"), "");
        self.act(xpath, ("value", "ElementSendKeys"), text);
    }

    /// The same, and presses Enter.
    #[track_caller]
    pub fn enter(&self, xpath: &str, text: &str) {
        self.fill(xpath, &format!("{text}{}", Self::ENTER));
    }

    fn perform(&self, device: &str, actions: &[Value]) {
        let source = json!({"type": device, "id": device, "actions": actions});
        self.0.order("actions", "PerformActions", &json!({"actions": [source]})).unwrap();
    }

    /// Wherever the focus is.
    pub fn press(&self, keys: impl IntoIterator<Item = char>) {
        let strokes =
            keys.into_iter().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.perform("key", &strokes.collect::<Vec<_>>());
    }

    /// What the clipboard holds, as the search field gets it.
    pub fn paste(&self) -> String {
        self.fill("//header//input", "");
        self.click("//header//input");
        let strokes = [("keyDown", Self::CONTROL), ("keyDown", 'v'), ("keyUp", 'v'), ("keyUp", Self::CONTROL)];
        self.perform("key", &strokes.map(|(kind, key)| json!({"type": kind, "value": key})));
        self.string("document.querySelector('header input').value")
    }

    /// With the mouse, at half the element's height, between two shares of its width.
    pub fn drag(&self, selector: &str, from: f64, to: f64) {
        let element = format!("document.querySelector({selector:?})");
        let frame = self.evaluate(&format!(
            "({element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect().toJSON())"
        ));
        let [x, y, width, height] = ["x", "y", "width", "height"].map(|key| frame[key].as_f64().unwrap());
        let move_to = |share: f64| json!({"type": "pointerMove", "x": (x + share * width) as i64, "y": (y + height / 2.0) as i64});
        let [down, up] = ["pointerDown", "pointerUp"].map(|kind| json!({"type": kind, "button": 0}));
        self.perform("pointer", &[move_to(from), down, move_to(to), up]);
    }

    /// What has gone to Chromium's console since the last call.
    pub fn complaints(&self) -> Value {
        self.0.order("se/log", "", &json!({"type": "browser"})).unwrap()
    }
}
