"""The MNGS paper's rivals and MNGS's own rankings, behind `retriever.Retriever`."""
