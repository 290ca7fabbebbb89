//! The answer to a [`super::reading::Question`] is a series of frames: a tag, a length and that many bytes. Only a last
//! frame with the report proves that the answer is complete.

use std::io::{self, ErrorKind, Read, Write};

use super::report::JobReport;

const DATA: u8 = b'D';
const SUCCESS: u8 = b'S';
const FAILURE: u8 = b'F';
const MAX_REPORT_BYTES: u32 = 1 << 20;

/// Writes an answer. Each write becomes one frame.
pub struct AnswerWriter<W>(pub W);

impl<W: Write> AnswerWriter<W> {
    pub fn finish(mut self, has_succeeded: bool, report: &JobReport) -> io::Result<()> {
        self.frame(if has_succeeded { SUCCESS } else { FAILURE }, &serde_json::to_vec(report)?)?;
        self.flush()
    }

    fn frame(&mut self, tag: u8, bytes: &[u8]) -> io::Result<()> {
        let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
        self.0.write_all(&[&[tag], length.to_be_bytes().as_slice(), bytes].concat())
    }
}

impl<W: Write> Write for AnswerWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.frame(DATA, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Reads an answer's data. It reaches the end of the file only at the report, and fails if the stream ends sooner.
pub struct AnswerReader<R> {
    stream: R,
    left_in_frame: usize,
    /// The report once it has been read, as an error if the request has failed.
    pub ending: Option<Result<JobReport, JobReport>>,
}

impl<R: Read> AnswerReader<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, left_in_frame: 0, ending: None }
    }

    fn next_frame(&mut self) -> io::Result<()> {
        let mut header = [0; 5];
        self.stream.read_exact(&mut header).map_err(|_| cut_short())?;
        let [tag, length @ ..] = header;
        match (tag, u32::from_be_bytes(length)) {
            (DATA, length) => self.left_in_frame = length.try_into().map_err(io::Error::other)?,
            (SUCCESS | FAILURE, length @ ..MAX_REPORT_BYTES) => {
                let report = serde_json::from_reader((&mut self.stream).take(length.into()))?;
                self.ending = Some(if tag == SUCCESS { Ok(report) } else { Err(report) });
            }
            _ => return Err(io::Error::new(ErrorKind::InvalidData, "the pod's answer is malformed")),
        }
        Ok(())
    }
}

impl<R: Read> Read for AnswerReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left_in_frame == 0 {
            if self.ending.is_some() {
                return Ok(0);
            }
            self.next_frame()?;
        }
        let (part, _) = buffer.split_at_mut(self.left_in_frame.min(buffer.len()));
        match self.stream.read(part)? {
            0 if !part.is_empty() => Err(cut_short()),
            length => {
                self.left_in_frame -= length;
                Ok(length)
            }
        }
    }
}

fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::ConnectionAborted, "the connection to the pod that reads the archive ended early")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_complete_only_with_its_report() {
        let mut stream = Vec::new();
        let mut writer = AnswerWriter(&mut stream);
        writer.write_all(b"S\0\0\0\x02{}").and_then(|()| writer.write_all(b"\xff")).unwrap();
        writer.finish(true, &JobReport::default()).unwrap();

        let (mut reader, mut data) = (AnswerReader::new(stream.as_slice()), Vec::new());
        reader.read_to_end(&mut data).unwrap();
        assert_eq!((data.as_slice(), reader.ending), (b"S\0\0\0\x02{}\xff".as_slice(), Some(Ok(JobReport::default()))));
        for length in 0..stream.len() {
            assert!(AnswerReader::new(&stream[..length]).read_to_end(&mut data).is_err(), "{length}");
        }
    }
}
