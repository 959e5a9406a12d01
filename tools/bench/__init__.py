"""Time kdstore beside its peers: python -m tools.bench SUITE... [--only TEXT] [--data FOLDER]"""
