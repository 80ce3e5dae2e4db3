//! `--json` and `--junit`.

use std::fs;
use std::os::unix::fs::symlink;

use mecha_harness::printed;
use mecha_harness::scripted::Script;
use mecha_tests::{Scene, peers};
use serde_json::{Value, json};

use crate::{check_scripted, notes};

/// Each test case of report.xml, as an XML parser reads it: its name, and its failure's message.
fn cases(scene: &Scene) -> Option<Value> {
    let code = "import json, xml.etree.ElementTree as E
root = E.parse('report.xml').getroot()
cases, failures = list(root.iter('testcase')), list(root.iter('failure'))
assert (root.get('tests'), root.get('failures')) == (str(len(cases)), str(len(failures)))
print(json.dumps([[c.get('name'), *(f.get('message') for f in c.iter('failure'))] for c in cases]))";
    serde_json::from_str(&printed(scene.command(peers::python()?).args(["-c", code]))).ok()
}

#[test]
fn json_has_every_step_and_the_tools_at_fault() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let server = notes().install(&scene.workspace);
    let report = |flags| {
        let ran = check_scripted(&scene, &format!("--json --name n {flags}"), &server);
        let report: Value = serde_json::from_str(&ran.out).unwrap();
        assert_eq!(report["code"], json!(ran.code));
        report
    };
    let passed = report("--upstream-serves read,write");
    assert_eq!((&passed["ok"], &passed["servers"][0]["name"]), (&json!(true), &json!("notes")));
    let failed = report("--upstream-serves read,send");
    assert_eq!(
        (&failed["ok"], &failed["servers"][0]["verdict"]),
        (&json!(false), &json!("REJECTED"))
    );
    let step = &failed["servers"][0]["steps"][1];
    let found = json!([step["step"], step["code"], step["added"], step["removed"]]);
    assert_eq!(found, json!(["tools", 16, ["write"], ["send"]]));
}

#[test]
fn what_a_server_says_stays_text_in_the_xml() {
    let Some(()) = peers::native().and(peers::python().map(drop)) else { return };
    let scene = Scene::new();
    let markup = r#""/></testcase><testcase name='x'>]]>&amp;<!--"#;
    let text = format!("{markup}\0\x1b[31m\u{ffff}");
    let result = json!({"isError": true, "content": [{"type": "text", "text": text}]});
    let server = Script::new("x").raw_tool(json!({"name": "read"}), result);
    let server = server.install(&scene.workspace);
    check_scripted(&scene, "--junit report.xml --read-tool read", &server).failed(18, &[markup]);
    let failed = cases(&scene).unwrap();
    assert_eq!(failed.as_array().unwrap().len(), 3);
    assert!(failed[2][1].as_str().unwrap().contains(markup), "{failed}");

    check_scripted(&scene, "--junit report.xml", &server).ok();
    assert_eq!(cases(&scene).unwrap(), json!([["handshake"], ["tools"]]));
}

#[test]
fn an_earlier_report_or_a_link_in_its_place_is_replaced() {
    let Some(()) = peers::native().and(peers::python().map(drop)) else { return };
    let scene = Scene::new();
    let server = notes().install(&scene.workspace);
    let private = scene.write(scene.home.join("private"), "untouched");
    symlink(&private, scene.workspace.join("report.xml")).unwrap();
    check_scripted(&scene, "--junit report.xml", &server).ok();
    assert_eq!(fs::read_to_string(private).unwrap(), "untouched");

    check_scripted(&scene, "--junit report.xml --limit no=1", &server).failed(2, &["--limit"]);
    assert!(cases(&scene).unwrap()[0][1].as_str().unwrap().contains("did not finish"));
}
