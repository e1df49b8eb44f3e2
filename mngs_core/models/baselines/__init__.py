"""The MNGS paper's baselines and MNGS's own rankings, behind `base.Retriever`."""
