//! The edges of a job graph, in a few flat arrays, so that a million jobs stay small.

use std::iter::successors;

/// A list of lists of indices.
#[derive(Debug, Default)]
pub(crate) struct Lists {
    items: Vec<u32>,
    ends: Vec<u32>,
}

impl Lists {
    pub(crate) fn push(&mut self, list: impl IntoIterator<Item = u32>) {
        self.items.extend(list);
        self.ends.push(narrow(self.items.len()));
    }

    pub(crate) fn get(&self, index: usize) -> &[u32] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.items[start as usize..self.ends[index] as usize]
    }
}

/// Which nodes depend on which. A node's dependencies are all added before it.
#[derive(Debug, Default)]
pub struct Dag {
    /// Each node's parent, or [`NONE`].
    parents: Vec<u32>,
    dependencies: Lists,
    /// The reverse edges are linked lists: each node's latest edge, or [`NONE`].
    latest_edge: Vec<u32>,
    /// A dependent, and the edge before it from the same node.
    edges: Vec<(u32, u32)>,
}

const NONE: u32 = u32::MAX;

impl Dag {
    /// A node needs its `parent` to succeed. The `others` need only have ended.
    pub fn push(&mut self, parent: Option<usize>, others: impl IntoIterator<Item = usize>) {
        let node = self.latest_edge.len();
        self.parents.push(parent.map_or(NONE, narrow));
        self.dependencies.push(parent.into_iter().chain(others).map(narrow));
        for &dependency in self.dependencies.get(node) {
            let latest = &mut self.latest_edge[dependency as usize];
            self.edges.push((narrow(node), std::mem::replace(latest, narrow(self.edges.len()))));
        }
        self.latest_edge.push(NONE);
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        Some(self.parents[node]).filter(|parent| *parent != NONE).map(|parent| parent as usize)
    }

    pub fn dependencies(&self, node: usize) -> impl Iterator<Item = usize> {
        self.dependencies.get(node).iter().map(|index| *index as usize)
    }

    pub fn dependents(&self, node: usize) -> impl Iterator<Item = usize> {
        let edge = |index: u32| self.edges.get(index as usize);
        successors(edge(self.latest_edge[node]), move |(_, before)| edge(*before))
            .map(|(dependent, _)| *dependent as usize)
    }
}

pub(crate) fn narrow(index: usize) -> u32 {
    index.try_into().expect("memory runs out long before a graph has four billion jobs")
}
