//! What both transports must do, and how `proxy` fails. `KUBECTL_BORG_TRANSPORT=proxy tests/run` runs every test over it.

use borg_e2e::{Sandbox, Terminal, eventually, random_bytes};
use serde_json::json;

#[test]
fn both_carry_heavy_traffic_both_ways_at_once_and_the_last_bytes_before_a_close() {
    let t = Sandbox::with_data("");
    let bytes = random_bytes(1, 16 << 20);
    t.back_up("large", &bytes).ok();
    for (transport, chunk_bytes) in [("port-forward", 100_000), ("proxy", 200_000)] {
        let connect =
            |script: &str| t.plugin("connect photos -- sh -ec").arg(script).env("KUBECTL_BORG_TRANSPORT", transport);
        // Borg reads ahead while it stores the same data in other chunks.
        connect(&format!("borg recreate --chunker-params fixed,{chunk_bytes} ::large")).ok();
        let version = format!("eval \"$BORG_RSH borg@photos.{}.svc borg --version serve\"", t.namespace);
        assert_eq!(connect(&[version.as_str(); 4].join("\n")).ok().stdout.matches("borg 1.").count(), 4);
        connect("echo \"$BORG_RSH\"").ok().prints(&format!("--transport {transport}"));
    }
    t.expect_archive("large", &bytes);
    t.plugin("doctor photos").ok().prints(" work\n");
}

#[test]
fn the_proxy_leads_only_to_sshd_and_says_at_once_where_it_is_closed() {
    let t = Sandbox::with_repository("");
    t.new_key("stranger", "stranger");
    let stranger = format!("-o IdentitiesOnly=yes -o IdentityFile=stranger borg@photos.{}.svc borg serve", t.namespace);
    let script = format!("mv .ssh/id_ed25519 away; trap 'mv away .ssh/id_ed25519' EXIT; eval \"$BORG_RSH {stranger}\"");
    t.plugin("connect photos --transport proxy -- sh -c").arg(script).exits(255).notes("Permission denied (publickey)");

    t.kubectl("create role forward --verb=get,list,create --resource=borgrepo,pvc,pods,pods/portforward").ok();
    t.kubectl("create rolebinding forward --role=forward --user=forwarder").ok();
    t.plugin("connect photos --as forwarder --transport proxy -- true").exits(1).notes("pods/proxy");
    t.plugin("doctor photos --as forwarder --transport port-forward")
        .exits(3)
        .prints("port-forward works, and proxy does not");

    // The API server uses the pod IP in the status, so a wrong IP makes it fail. The kubelet is slow to correct the IP.
    let pod = t.kubectl("get pods -o name").ok().stdout;
    let node = t.get(pod.trim())["status"]["hostIP"].take();
    let wrong = json!({"status": {"podIP": node, "podIPs": [{"ip": node}]}}).to_string();
    eventually("it is unreachable", || {
        t.kubectl("patch --subresource status --type merge").arg(pod.trim()).arg("-p").arg(&wrong).ok();
        t.plugin("connect photos --transport proxy -- true").output().stderr.contains("Use --transport port-forward")
    });
}

#[test]
fn after_a_large_upload_through_the_default_a_terminal_hears_of_the_faster_way() {
    let t = Sandbox::with_data("");
    // The server ignores what follows this request, so the upload needs no room.
    let upload = format!("head -c $1 /dev/zero | eval \"$BORG_RSH borg@photos.{}.svc take-turn\"", t.namespace);
    t.write_program("upload", &upload);
    let terminal = Terminal::new(&t);
    terminal.enter("unset KUBECTL_BORG_TRANSPORT");
    for (arguments, is_told) in
        [("-- ./upload 1M", false), ("-- ./upload 260M 2>errors", false), ("-- ./upload 260M", true)]
    {
        terminal.start(&format!("kubectl-borg connect photos {arguments}; sleep 1; echo ended=$?"), "ended=0");
        assert_eq!(terminal.screen().contains("connect --transport proxy"), is_told, "{}", terminal.screen());
    }
}
