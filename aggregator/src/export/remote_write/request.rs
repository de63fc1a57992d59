//! A `WriteRequest` of remote write 1.0.

use std::collections::BTreeMap;

use prost::Message;

use crate::export::metrics::Labels;

/// The value that ends a series.
pub const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

#[derive(Message)]
pub struct Request {
    #[prost(message, repeated, tag = "1")]
    pub series: Vec<Series>,
}

#[derive(Message)]
pub struct Series {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    pub points: Vec<Point>,
}

#[derive(Message)]
pub struct Label {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, Copy, Message)]
pub struct Point {
    #[prost(double, tag = "1")]
    pub value: f64,
    #[prost(int64, tag = "2")]
    pub milliseconds: i64,
}

impl Request {
    pub fn add(&mut self, name: &str, labels: Labels, points: Vec<Point>) {
        let labels = [("__name__", name.to_owned())].into_iter().chain(labels);
        let labels = labels.map(|(name, value)| Label { name: name.to_owned(), value }).collect();
        if !points.is_empty() {
            self.series.push(Series { labels, points });
        }
    }

    pub fn point_count(&self) -> usize {
        self.series.iter().map(|series| series.points.len()).sum()
    }

    /// Labels must be sorted, unique and not empty. A series' own come before the site's.
    pub fn body(&mut self, common: &BTreeMap<String, String>) -> Result<Vec<u8>, snap::Error> {
        for Series { labels, .. } in &mut self.series {
            labels.extend(common.iter().map(|(name, value)| Label { name: name.clone(), value: value.clone() }));
            labels.retain(|label| !label.value.is_empty());
            labels.sort_by(|one, other| one.name.cmp(&other.name));
            labels.dedup_by(|later, earlier| later.name == earlier.name);
        }
        snap::raw::Encoder::new().compress_vec(&self.encode_to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_those_of_the_specification() {
        let mut request = Request::default();
        request.add(
            "m",
            vec![("z", "1".to_owned()), ("y", String::new())],
            vec![Point { value: STALE, milliseconds: 300 }],
        );
        let common = [("a", "2"), ("z", "3")].map(|(name, value)| (name.to_owned(), value.to_owned()));
        let body = snap::raw::Decoder::new().decompress_vec(&request.body(&common.into()).unwrap()).unwrap();
        let labels = b"\x0a\x0d\x0a\x08__name__\x12\x01m\x0a\x06\x0a\x01a\x12\x012\x0a\x06\x0a\x01z\x12\x011";
        assert_eq!(body, [&b"\x0a\x2d"[..], labels, b"\x12\x0c\x09\x02\0\0\0\0\0\xf0\x7f\x10\xac\x02"].concat());
    }
}
