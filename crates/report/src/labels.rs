//! Short names for a result's kernels, of which no two are alike.

use std::collections::{BTreeMap, HashMap};

use super::names::{demangle, function_name, short};
use super::text::NAME_WIDTH;

/// Of a name's start, what is kept in front of the part that tells it from another.
const HEAD: usize = 16;
/// Of the word in which two names first differ, the most that is kept before that place.
const LEAD: usize = 8;

/// A label for each traced name.
#[derive(Debug, Default)]
pub struct Labels<'a>(HashMap<&'a str, String>);

impl<'a> Labels<'a> {
    /// Names that would be cut to the same text show where they differ, or failing that get a number.
    pub fn new(traced: impl IntoIterator<Item = &'a String>) -> Self {
        let mut labels = HashMap::new();
        for name in traced {
            labels.entry(name.as_str()).or_insert_with(|| short(name, NAME_WIDTH));
        }
        let mut labels = Self(labels);
        for group in labels.alike() {
            let mut whole =
                Vec::from_iter(group.iter().map(|&name| (Vec::from_iter(demangle(name).chars()), name)));
            whole.sort();
            for (index, (own, name)) in whole.iter().enumerate() {
                let neighbours = [index.wrapping_sub(1), index + 1].map(|other| whole.get(other));
                let shared =
                    |other: &(Vec<char>, _)| own.iter().zip(&other.0).take_while(|(a, b)| a == b).count();
                let place = neighbours.into_iter().flatten().map(shared).max().unwrap_or(0);
                labels.0.extend(from_place(own, place).map(|label| (*name, label)));
            }
        }
        for (name, number) in labels.alike().into_iter().flat_map(|group| group.into_iter().zip(1..)) {
            labels
                .0
                .entry(name)
                .and_modify(|label| *label = format!("{} #{number}", short(label, NAME_WIDTH - 4)));
        }
        labels
    }

    /// The label of a name that [`Labels::new`] was given.
    pub fn of<'b>(&'b self, traced: &'b str) -> &'b str {
        self.0.get(traced).map_or(traced, String::as_str)
    }

    /// The names that share a label, in order.
    fn alike(&self) -> Vec<Vec<&'a str>> {
        let mut groups = BTreeMap::<&str, Vec<_>>::new();
        self.0.iter().for_each(|(&name, label)| groups.entry(label).or_default().push(name));
        groups.values_mut().for_each(|group| group.sort_unstable());
        groups.into_values().filter(|group| group.len() > 1).collect()
    }
}

/// A name's function, and then its text from the word at `place`, if it has any there.
fn from_place(name: &[char], place: usize) -> Option<String> {
    name.get(place)?;
    let word =
        name[..place].iter().rev().take(LEAD).take_while(|character| character.is_alphanumeric()).count();
    let head = String::from_iter(function_name(&String::from_iter(name)).chars().take(HEAD));
    Some(short(&format!("{head}…{}", String::from_iter(&name[place - word..])), NAME_WIDTH))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_are_cut_alike_show_where_they_differ_and_overloads_are_numbered() {
        let long = |last: &str| format!("elementwise<some::very::long::policy<128, 4>, {last}>");
        let names =
            [long("AddFunctor"), long("MulFunctor"), "_Z1kPf".into(), "_Z1kPd".into(), "plain".into()];
        let labels = Labels::new(&names);
        let expected = ["elementwise…AddFunctor>", "elementwise…MulFunctor>", "k #2", "k #1", "plain"];
        assert_eq!(names.each_ref().map(|name| labels.of(name)), expected);
    }
}
