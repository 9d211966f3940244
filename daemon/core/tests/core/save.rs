use ckpt_core::history::Label;
use ckpt_core::model::Origin;

use crate::fixture::{Fixture, files};

#[test]
fn each_checkpoint_keeps_the_files_of_its_time() {
    let mut repo = Fixture::new();
    repo.write("a", "one");
    repo.write("dir/b", "two");
    let first = repo.save();
    repo.write("a", "three");
    repo.remove("dir/b");
    let second = repo.save();

    assert_eq!(repo.files(&first), files(&[("a", "one"), ("dir/b", "two")]));
    assert_eq!(repo.files(&second), files(&[("a", "three")]));
    assert_eq!(second.parent, Some(first.id));
    assert_eq!(second.details.step.files_changed, 2);
}

#[test]
fn an_auto_save_of_unchanged_files_adds_no_checkpoint() {
    let mut repo = Fixture::new();
    repo.write("a", "one");
    repo.save();

    assert!(repo.save_as(Label::auto(Origin::Settle)).duplicate);
    assert_eq!(repo.checkpoints().len(), 1);
}
