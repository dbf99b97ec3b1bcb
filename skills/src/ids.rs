//! The ids by which the library, the ledger and the graph refer to each other's rows.

habitus_store::id_type!(SkillId);
habitus_store::id_type!(RevisionId);
habitus_store::id_type!(
    /// A kind of task.
    KindId
);

impl RevisionId {
    /// Stands for a skill with no files: one that was removed, or has never loaded.
    pub const NONE: Self = Self(0);
}
