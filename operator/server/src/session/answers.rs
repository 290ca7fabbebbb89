//! Passes borg's answers on to the client, and notices those that say that data is damaged. The server thereby learns of
//! whatever any client meets, before that client does.

use std::io::{self, BufReader, Read, Write};

use borg_storage::format::tee::Tee;
use rmpv::Value;
use rustix::io::Errno;

use super::request::values;
use crate::integrity::Sign;

/// Returns once either side has gone.
pub fn forward(borg: impl Read, mut client: impl Write, mut on_sign: impl FnMut(Sign)) -> io::Result<()> {
    let (mut borg, mut bytes) = (BufReader::new(borg), Vec::new());
    loop {
        bytes.clear();
        let answer = rmpv::decode::read_value(&mut Tee(&mut borg, |read| bytes.extend_from_slice(read)));
        answer.iter().filter_map(sign).for_each(&mut on_sign);
        client.write_all(&bytes)?;
        if answer.is_err() {
            return io::copy(&mut borg, &mut client).map(drop);
        }
    }
}

fn sign(answer: &Value) -> Option<Sign> {
    // Only `check` ever answers with false.
    if values(answer, "r").any(|result| *result == false.into()) {
        return Some(Sign::BadSegment);
    }
    let errno = values(answer, "exception_args").find_map(|arguments| arguments.as_array()?.first()?.as_i64());
    match values(answer, "exception_class").next()?.as_slice()? {
        b"ObjectNotFound" => Some(Sign::LostChunk),
        b"IntegrityError" | b"CheckNeeded" | b"FileNotFoundError" => Some(Sign::BadSegment),
        _ => (errno == Some(Errno::IO.raw_os_error().into())).then_some(Sign::BadSegment),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_passed_on_and_only_an_error_of_the_data_is_a_sign() {
        let result = |value: Value| Value::Map(vec![("i".into(), 1.into()), ("r".into(), value)]);
        let error = |class: &str, argument: Value| {
            Value::Map(vec![("exception_class".into(), class.into()), ("exception_args".into(), vec![argument].into())])
        };
        let encoded = |answer: &Value| {
            let mut bytes = Vec::new();
            rmpv::encode::write_value(&mut bytes, answer).unwrap();
            bytes
        };
        let lost = error("ObjectNotFound", "id".into());
        for (answer, expected) in [
            (result(encoded(&lost).into()), None),
            (result(true.into()), None),
            (error("LockTimeout", "path".into()), None),
            (error("OSError", 28.into()), None),
            (error("OSError", 5.into()), Some(Sign::BadSegment)),
            (error("IntegrityError", "checksum".into()), Some(Sign::BadSegment)),
            (result(false.into()), Some(Sign::BadSegment)),
            (lost, Some(Sign::LostChunk)),
        ] {
            let (sent, mut passed, mut found) = ([encoded(&answer), b"\x82cut".to_vec()].concat(), Vec::new(), None);
            forward(sent.as_slice(), &mut passed, |sign| found = Some(sign)).unwrap();
            assert_eq!((passed, found), (sent, expected), "{answer}");
        }
    }
}
