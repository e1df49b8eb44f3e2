"""The comparison of two source files, which alone can prove that one is redundant.

`compare` holds the rules. `lineage` chooses a direction, `prediction` makes the copy again from the
original, and `residual` tests whether compression explains the rest. If not, `overlay` and
`local_change` tell an edit from other content. `annotations` compares all that is not pixels.
"""
