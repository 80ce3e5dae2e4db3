//! What an image decides, and what the command line decides.

use crate::run::ran;
use crate::site::Site;

#[test]
fn the_images_path_stands() {
    let Some(mut site) = Site::new() else { return };
    site.extend_image("RUN mkdir /own && cp /usr/bin/printenv /own/show\nENV PATH=/own:/usr/bin");
    assert_eq!(ran(&mut site.mecha_run(&[], &["show", "PATH"])).ok(), "/own:/usr/bin");
}

#[test]
fn a_command_replaces_the_entry_point_and_without_one_the_images_own_runs() {
    let Some(mut site) = Site::new() else { return };
    site.extend_image("ENTRYPOINT [\"echo\", \"entry\"]\nCMD [\"default\"]");
    let output = |command| ran(&mut site.mecha_run(&[], command)).ok();
    assert_eq!(output(&[]), "entry default");
    assert_eq!(output(&["echo", "given"]), "given");
    assert_eq!(output(&["echo"]), "", "the image's arguments are not the command's");
}

#[test]
fn the_images_directory_and_user_do_not_apply_to_a_command() {
    let Some(mut site) = Site::new() else { return };
    site.extend_image("WORKDIR /opt\nUSER 4321\nCMD [\"pwd\"]");
    assert_eq!(ran(&mut site.mecha_run(&[], &[])).ok(), "/opt");
    let expected = format!("{} {}", site.scene.workspace.display(), site.uid);
    assert_eq!(site.sh(&[], "echo $(pwd) $(id -u)").ok(), expected);
}

#[test]
fn a_command_that_the_image_lacks_names_the_image() {
    let Some(site) = Site::new() else { return };
    let words = [site.engine.image.as_str(), "--image"];
    ran(&mut site.mecha_run(&[], &["no-such-server"])).failed(127, &words);
    ran(&mut site.mecha_run(&["tools"], &["no-such-server"])).failed(8, &words);
}
