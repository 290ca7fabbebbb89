//! Every public path of format version 1. This file stops compiling if one of them is lost.
#![allow(unused_imports)]

use borg_storage::{
    config::{Config as _, exists as _},
    copy::{
        Entry as _, Inventory as _, Mirror as _, Staging as _, Totals as _, receive as _, receive_offer as _, send as _,
    },
    disk::{
        bytes_below as _, checksum as _, create_directory as _, create_file as _, entries as _, link_or_copy as _,
        modified as _, move_file as _, replace as _, sync_directory as _, unless_missing as _,
    },
    hints::{Hints as _, field as _},
    locks::{Holder as _, clear as _, holders as _},
    manifest::{MANIFEST_ID as _, Manifest as _, find as _},
    segments::{
        COMMIT as _, COMMIT_SEGMENT_BYTES as _, Numbered as _, committed as _, index as _, numbered as _, segments as _,
    },
    upkeep::{Act as _, Outcome as _, Transaction as _, replay_remedy as _},
    wire::{Closed as _, Message as _, Notice as _, OUT_OF_STEP as _, Wire as _},
};
