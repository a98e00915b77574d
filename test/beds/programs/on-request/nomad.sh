conda_forge nomad nomad=1.11.3
