//! Protobuf by field number, so that the stand-in shares no type with what it tests.

#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

fn put_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value > 127 {
        bytes.push(value as u8 | 128);
        value >>= 7;
    }
    bytes.push(value as u8);
}

fn take_varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| *byte < 128).expect("its last byte") + 1;
    let digits = bytes.split_off(..length).expect("that many");
    digits.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 127))
}

impl Message {
    pub fn number(mut self, field: u64, value: i64) -> Self {
        [field << 3, value as u64].into_iter().for_each(|it| put_varint(&mut self.0, it));
        self
    }

    pub fn double(mut self, field: u64, value: f64) -> Self {
        put_varint(&mut self.0, field << 3 | 1);
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn bytes(mut self, field: u64, value: impl AsRef<[u8]>) -> Self {
        [field << 3 | 2, value.as_ref().len() as u64].into_iter().for_each(|it| put_varint(&mut self.0, it));
        self.0.extend(value.as_ref());
        self
    }

    /// Each occurrence of a field, as a number or as bytes.
    pub fn all(&self, field: u64) -> Vec<(i64, Self)> {
        let (mut rest, mut found) = (&self.0[..], Vec::new());
        while !rest.is_empty() {
            let key = take_varint(&mut rest);
            let number = if key & 7 == 1 { 8 } else { take_varint(&mut rest) };
            let bytes = rest.split_off(..if key & 7 == 0 { 0 } else { number as usize }).expect("that many");
            found.extend((key >> 3 == field).then(|| (number as i64, Self(bytes.into()))));
        }
        found
    }

    pub fn get(&self, field: u64) -> (i64, Self) {
        self.all(field).pop().unwrap_or_default()
    }

    pub fn text(&self, field: u64) -> String {
        String::from_utf8(self.get(field).1.0).expect("text")
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
