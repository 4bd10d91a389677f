//! Labels as words. Each is its key's length and its value's, a byte each, then both texts, then
//! zeros up to a whole word.

use std::collections::BTreeMap;

pub fn encode<'a>(words: &mut Vec<u64>, key: &'a str, value: &'a str) {
    let [key, value] =
        [key, value].map(|text| &text.as_bytes()[..text.floor_char_boundary(u8::MAX.into())]);
    let mut bytes = [&[key.len() as u8, value.len() as u8], key, value].concat();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    words.extend(bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)));
}

/// Values by key, of which the last counts. `None` for labels that did not fit, or are damaged.
pub fn decode(words: impl IntoIterator<Item = u64>) -> Option<BTreeMap<String, String>> {
    let bytes: Vec<u8> = words.into_iter().flat_map(u64::to_ne_bytes).collect();
    let (mut rest, mut labels) = (&bytes[..], BTreeMap::new());
    while let [key_len, value_len, texts @ ..] = rest {
        let (key, after) = texts.split_at_checked((*key_len).into())?;
        let value = after.get(..(*value_len).into())?;
        labels.insert(str::from_utf8(key).ok()?.into(), str::from_utf8(value).ok()?.into());
        rest = &rest[(2 + key.len() + value.len()).next_multiple_of(8)..];
    }
    Some(labels)
}

#[cfg(test)]
mod tests {
    use sigring_probe::labels::OVERFLOW;

    use super::*;

    #[test]
    fn the_last_value_counts_and_a_long_one_is_cut_between_characters() {
        let mut words = Vec::new();
        for (key, value) in [("a", "1"), ("", ""), ("long", &"é".repeat(200)), ("a", "12345")] {
            encode(&mut words, key, value);
        }
        let expected = [("", String::new()), ("a", "12345".into()), ("long", "é".repeat(127))];
        assert_eq!(decode(words.clone()), Some(expected.map(|(k, v)| (k.into(), v)).into()));
        assert_eq!((decode([OVERFLOW]), decode(words[..4].to_vec())), (None, None));
    }
}
