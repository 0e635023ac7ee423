"""What every level uses: components, checks of parameters, threads and files."""
