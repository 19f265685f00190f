"""The DAGs. Parsing them loads no heavy library and touches no network: each task imports its stage."""
