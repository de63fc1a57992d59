//! The real programs on the registers of our simulator, with mstflint as the judge of layouts and units.

use crate::remote_write::{points, victoria_metrics};
use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_common::mad::Mad;
use ibscope_common::physical::Medium;
use ibscope_common::topology::PortState;
use ibscope_sim::{Fabric, FatTree, Time};
use ibscope_tests::{Extension, Process, SimSockets, Site, agent, http, ibscope, mstflint, run, wait_for, wait_until};
use serde_json::{Value, json};
use zerocopy::IntoBytes;

const PORT: u8 = 3;

/// The groups of counters stand still, and each of their words differs. So two readers can be compared, and a
/// mistake that the simulator shares with the decoder does not help.
fn with_fixed_counters(_: PortId, request: &Mad, simulated: Option<Mad>) -> Option<Mad> {
    const PPCNT: u32 = 0x5008;
    const REGISTER: usize = 36;
    let mut answer = mstflint::pose_as_a_quantum(request, simulated)?;
    if request.is_vendors() && request.modifier.get() == PPCNT {
        let values = [7_200_000, 10u64.pow(17)].into_iter().chain((1..).map(|place| 1_000 * place + 7));
        for (word, value) in answer.as_mut_bytes()[REGISTER + 8..].chunks_exact_mut(8).zip(values).take(22) {
            word.copy_from_slice(&value.to_be_bytes());
        }
    }
    Some(answer)
}

struct Watched {
    // Dropped in this order.
    _aggregator: Process,
    sockets: SimSockets,
    leaf_lid: String,
}

impl Watched {
    fn new(extension: Extension, prepare: impl FnOnce(&Fabric)) -> Self {
        Self::with_settings("", extension, prepare)
    }

    fn with_settings(settings: &str, extension: Extension, prepare: impl FnOnce(&Fabric)) -> Self {
        let tree = FatTree { spines: 1, leaves: 1, hosts_per_leaf: 4 };
        let fabric = Fabric::new(tree.topology(), FatTree::host(2), Time::Real, 1);
        fabric.fit_cables(|_| Medium::Transceiver);
        prepare(&fabric);
        let sockets = SimSockets::serve(&fabric, extension);
        run(ibscope().current_dir(&sockets.folder).args(["certs", "init", "--name", "head", "--dir", "certs"]))
            .success();
        std::fs::write(sockets.folder.path().join("ibscope.toml"), settings).unwrap();
        let mut serve = sockets.on(FatTree::host(1), ibscope());
        serve.args([
            "serve",
            "--socket",
            "api.sock",
            "--state-dir",
            "state",
            "--interval",
            "1s",
            "--physical-interval",
            "2s",
        ]);
        serve.args(["--config", "ibscope.toml"]);
        let aggregator = Process::start(serve.args(["--certs", "certs", "--listen", "127.0.0.1:0"]));
        aggregator.wait_for_log("listening for agents");
        let leaf_lid = format!("lid-{}", fabric.port(PortId::new(FatTree::leaf(1), 0)).unwrap().lid);
        let watched = Self { _aggregator: aggregator, sockets, leaf_lid };
        wait_until("the first sweep", || watched.ask(&["status"])["sweep"]["count"].as_u64() > Some(0));
        watched
    }

    fn ask(&self, arguments: &[&str]) -> Value {
        run(ibscope().current_dir(&self.sockets.folder).args(arguments).args(["--json", "--socket", "api.sock"])).json()
    }

    fn mstflint(&self, tool: &str, arguments: &[&str]) -> String {
        mstflint::run_on(&self.sockets, FatTree::host(1), tool, &[&["-d", &self.leaf_lid], arguments].concat())
    }

    fn mstlink(&self, arguments: &[&str]) -> Value {
        let printed = self.mstflint("mstlink", &[&["-p", &PORT.to_string(), "--json"], arguments].concat());
        serde_json::from_str::<Value>(&printed).unwrap()["result"]["output"].take()
    }

    /// The words of each field of a register, by the field's name without its index.
    fn mstreg(&self, register: &str, indexes: &[&str]) -> impl Fn(&str) -> Vec<u32> + use<> {
        let printed = self.mstflint("mstreg", &[&["--get", "--reg_name", register], indexes].concat());
        move |wanted| {
            let fields = printed.lines().filter_map(|line| line.split_once("| 0x"));
            let named = fields.filter(|(name, _)| name.trim().split('[').next() == Some(wanted));
            let words: Vec<u32> = named.map(|(_, word)| u32::from_str_radix(word.trim(), 16).unwrap()).collect();
            assert!(!words.is_empty(), "{wanted} is not in {printed}");
            words
        }
    }
}

/// Of a text such as `-0.022,0.766 [-8.013..5]`.
fn numbers(text: &Value) -> Vec<f64> {
    let text = text.as_str().unwrap_or_else(|| panic!("{text} is no text")).replace("..", " ");
    text.split([',', ' ', '[', ']']).filter(|part| !part.is_empty()).map(|part| part.parse().expect(&text)).collect()
}

#[track_caller]
fn assert_near(ours: impl IntoIterator<Item = Value>, theirs: &[f64]) {
    let ours: Vec<f64> = ours.into_iter().map(|value| value.as_f64().unwrap()).collect();
    let is_near = ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(one, other)| (one - other).abs() < 0.006);
    assert!(is_near, "ibscope has {ours:?}, and mstflint {theirs:?}");
}

fn text_of(words: Vec<u32>) -> String {
    String::from_utf8(words.into_iter().flat_map(u32::to_be_bytes).take_while(|&byte| byte != 0).collect()).unwrap()
}

#[test]
fn mstlink_decodes_the_same_module_and_counters() {
    let watched = Watched::new(with_fixed_counters, |fabric| {
        fabric.change_end(PortId::new(FatTree::leaf(1), PORT), |end| {
            end.fitted().bias_milliamperes = [6.5, 7.0, 7.5, 8.25];
            end.fitted().volts = 3.217;
            end.fitted().identity.decimetres = 300;
        });
    });
    let cable = wait_for("the cable to be read", || {
        Some(watched.ask(&["cables", &format!("leaf01/{PORT}")])[0].take())
            .filter(|cable| cable["signals"][0]["fec_histogram"][0].is_u64())
    });
    let (module, signal, printed) = (&cable["modules"][0], &cable["signals"][0], watched.mstlink(&["-m", "-c"]));
    let theirs = &printed["Module Info"];
    for (ours, name) in [
        ("vendor", "Vendor Name"),
        ("part", "Vendor Part Number"),
        ("revision", "Rev"),
        ("serial", "Vendor Serial Number"),
        ("firmware", "FW Version"),
        ("form_factor", "Identifier"),
    ] {
        assert!(module[ours].is_string() && module[ours] == theirs[name], "{ours}: {module} {theirs}");
    }
    assert_eq!([&module["kind"], &theirs["Cable Type"]], ["transceiver", "Optical Module (separated)"]);
    assert_near([module["wavelength_nm"].clone()], &numbers(&theirs["Wavelength [nm]"]));
    assert_near([module["length_metres"].clone()], &numbers(&theirs["Transfer Distance [m]"]));

    let limits = |name: &str| module["limits"][name].as_array().unwrap().clone();
    let with_limits = |name: &str| [vec![module[name].clone()], limits(name)].concat();
    assert_near(with_limits("temperature_celsius"), &numbers(&theirs["Temperature [C]"]));
    let volts: Vec<f64> = numbers(&theirs["Voltage [mV]"]).iter().map(|millivolts| millivolts / 1e3).collect();
    assert_near(with_limits("supply_volts"), &volts);
    for (ours, name) in
        [("rx_dbm", "Rx Power Current [dBm]"), ("tx_dbm", "Tx Power Current [dBm]"), ("bias_ma", "Bias Current [mA]")]
    {
        let (lanes, numbers) = (module["lanes"].as_array().unwrap().iter(), numbers(&theirs[name]));
        assert_near(lanes.map(|lane| lane[ours].clone()), &numbers[..4]);
        assert_near(limits(ours), &numbers[numbers.len() - 2..]);
    }

    assert_eq!([&signal["fec"], &printed["Operational Info"]["FEC"]], ["RS(544,514)", "Standard_RS-FEC - (544,514)"]);
    let theirs = &printed["Physical Counters and BER Info"];
    assert_near([signal["counted_seconds"].clone()], &[60.0 * numbers(&theirs["Time Since Last Clear [Min]"])[0]]);
    assert_near([signal["symbol_errors"].clone()], &numbers(&theirs["Symbol Errors"]));
    assert_near([signal["effective_errors"].clone()], &numbers(&theirs["Effective Physical Errors"]));
    let by_lane = theirs["Raw Physical Errors Per Lane"]["values"].as_array().unwrap().iter().flat_map(numbers);
    assert_near(signal["raw_errors_by_lane"].as_array().unwrap().clone(), &by_lane.take(4).collect::<Vec<_>>());

    let printed = watched.mstlink(&["--rx_fec_histogram", "--show_histogram"]);
    for (errors, codewords) in signal["fec_histogram"].as_array().unwrap().iter().enumerate() {
        let bin = &printed["Histogram of FEC Errors"][format!("Bin {errors}")]["values"];
        assert_eq!(bin, &json!([format!("[{errors}]"), codewords.to_string()]), "{printed}");
    }
}

#[test]
fn mstreg_decodes_the_same_switch() {
    let watched = Watched::new(with_fixed_counters, |fabric| {
        fabric.change_device(FatTree::leaf(1), |device| device.fan_rpm[2] = 900)
    });
    let switch = wait_for("the switch to be read", || {
        Some(watched.ask(&["inventory", "leaf01"])[0].take()).filter(|switch| switch["fans"][0].is_object())
    });
    let product = watched.mstreg("MSGI", &[]);
    for (ours, name) in
        [("serial", "serial_number"), ("model", "part_number"), ("revision", "revision"), ("product", "product_name")]
    {
        assert_eq!(switch[ours], text_of(product(name)));
    }
    let general = watched.mstreg("MGIR", &[]);
    let version = ["major", "minor", "sub_minor"].map(|part| general(&format!("extended_{part}"))[0].to_string());
    // mstreg numbers the bytes of each word from its low end.
    let psid = general("psid").chunks(4).map(|bytes| bytes.iter().rfold(0, |word, byte| word << 8 | byte)).collect();
    assert_eq!([&switch["firmware"], &switch["psid"]], [&version.join("."), &text_of(psid)]);
    let uptime = switch["uptime_seconds"].as_u64().unwrap();
    assert_eq!(uptime / 86_400, u64::from(general("uptime")[0]) / 86_400);

    let (ambient, sensor) = (&switch["temperatures"][1], watched.mstreg("MTMP", &["--indexes", "sensor_index=1"]));
    let celsius = ["temperature", "temperature_threshold_hi"].map(|name| f64::from(sensor(name)[0]) / 8.0);
    assert_near([ambient["temperature_celsius"].clone(), ambient["warning_celsius"].clone()], &celsius);
    assert_eq!(ambient["name"], text_of([sensor("sensor_name_hi"), sensor("sensor_name_lo")].concat()));

    let fans = switch["fans"].as_array().unwrap();
    let bit_of = |fan: &Value| 1 << fan["tachometer"].as_u64().unwrap();
    assert_eq!(watched.mstreg("MFCR", &[])("tacho_active"), [fans.iter().map(bit_of).sum::<u32>()]);
    let failed: Vec<&Value> = fans.iter().filter(|fan| fan["failed"] == true).collect();
    assert_eq!(watched.mstreg("FORE", &[])("fan_under_limit"), [bit_of(failed[0])]);
    let speed = watched.mstreg("MFSM", &["--indexes", &format!("tacho={}", failed[0]["tachometer"])]);
    assert_eq!((failed.len(), &failed[0]["rpm"]), (1, &json!(speed("rpm")[0])));

    let signal = wait_for("the port's limits", || {
        Some(watched.ask(&["cables", &format!("leaf01/{PORT}")])[0]["signals"][0].take())
            .filter(|signal| signal["ber_limits"]["raw"].is_f64())
    });
    assert_eq!(watched.mstreg("PLIB", &["--indexes", "local_port=5"])("ib_port"), [u32::from(PORT)]);
    let limit = watched.mstreg("PPBMP", &["--indexes", "local_port=5"]);
    let warning = format!("{}e-{}", limit("warning_th_mantissa")[0], limit("warning_th_exp")[0]);
    assert_eq!(signal["ber_limits"]["raw"], warning.parse::<f64>().unwrap());
}

#[test]
fn an_agent_reads_the_registers_of_its_own_adapter() {
    let unless_for_the_aggregator: Extension =
        |asker, request, simulated| simulated.filter(|_| asker != FatTree::host(1) || !request.is_vendors());
    let (watched, host) = (Watched::new(unless_for_the_aggregator, |_| {}), FatTree::host(3));
    let cable = || watched.ask(&["cables", "node003"])[0].take();

    assert_eq!(cable()["modules"], json!([null, null]));

    let folder = watched.sockets.folder.path();
    run(ibscope().current_dir(folder).args(["certs", "issue", "node003", "--dir", "certs"])).success();

    let mut command = watched.sockets.on(host, agent());
    command.args(["--certs", "certs/agents/node003", "--state-dir", "agent-state"]);
    let address = watched.ask(&["status"])["agents"]["listen"].take();
    let _agent = Process::start(command.args(["--aggregator", address.as_str().unwrap()]));
    wait_until("the adapter's end", || cable()["modules"][0]["lanes"][3]["rx_dbm"].is_f64());
    assert_eq!(cable()["modules"][0]["part"], "SIM-SR4");
}

#[test]
fn on_ibsim_every_cable_is_listed_with_no_module_and_no_problem() {
    let site = Site::healthy();
    let aggregator = site.serve(&[]);
    site.await_sweeps(5);
    let [cables, links] = ["cables", "links"].map(|command| site.ask(&[command, "--json"]).json());
    let ends = |list: &Value| list.as_array().unwrap().iter().map(|row| row["ends"].clone()).collect::<Vec<_>>();
    assert_eq!(ends(&cables), ends(&links));
    for cable in cables.as_array().unwrap() {
        assert_eq!(cable["modules"], json!([null, null]));
        assert!(cable["unread"][0].is_string() && cable["unread"][1].is_string(), "{cable}");
    }
    assert_eq!(site.problem_kinds(), [] as [Value; 0]);
    assert!(!aggregator.log().contains("WARN"), "{}", aggregator.log());
}

#[test]
fn remote_write_carries_the_levels_of_modules() {
    let (folder, address) = (tempfile::tempdir().unwrap(), http::free_address());
    let _server = victoria_metrics(folder.path(), &address);
    let settings = format!("[[remote_write]]\nurl = 'http://{address}/api/v1/write'\nfabric = 'compute'");
    let _watched = Watched::with_settings(
        &settings,
        |_, _, simulated| simulated,
        |fabric| {
            fabric.change_end(PortId::new(FatTree::leaf(1), PORT), |end| end.fitted().celsius = 47.0);
        },
    );
    let series =
        format!(r#"ibscope_module_temperature_celsius{{fabric="compute",guid="{}",port="{PORT}"}}"#, FatTree::leaf(1));
    assert_eq!(wait_for("the temperature", || points(&address, &series).pop_last()).1, 47);
}

#[test]
fn certify_fails_a_link_that_goes_on_losing_fec_blocks_and_one_that_is_not_active() {
    let (port, mut kept) = (PortId::new(FatTree::leaf(1), PORT), None);
    let watched = Watched::new(|_, _, simulated| simulated, |fabric| kept = Some(fabric.clone()));
    let fabric = kept.unwrap();
    let lose_blocks = || fabric.count_fec_blocks(port, 0, 100);
    wait_until("the problem", || {
        // An error has the port's blocks read out of turn.
        fabric.count(port, Counter::SymbolErrors, 1);
        lose_blocks();
        watched.ask(&["problems"]).to_string().contains("uncorrectable FEC blocks")
    });
    let sweeps = || watched.ask(&["status"])["sweep"]["count"].as_u64().unwrap();
    let sweep_twice = || {
        let last = sweeps() + 2;
        wait_until("two sweeps", || (lose_blocks(), sweeps() >= last).1);
    };
    sweep_twice();
    let since = jiff::Timestamp::now().to_string();
    let certify = |link: &str| watched.ask(&["certify", link, "--since", &since, "--observe", "1s"])["links"][0].take();
    sweep_twice();
    let graded = certify("leaf01/3");
    assert!(graded["result"] == "fail" && graded["reasons"][0].as_str().unwrap().starts_with("Bit errors"), "{graded}");

    fabric.set_link(PortId::new(FatTree::leaf(1), 5), PortState::Init);
    wait_until("the trunk in Init", || {
        certify("leaf01/5")["reasons"][0] == "the subnet manager has not made it active"
    });
}
