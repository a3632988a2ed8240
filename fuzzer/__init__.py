"""The command line and the campaign, with compilers, devices and reduction."""
