# The two that are left out cannot be met by code that stands in for the C library's functions.
Checks: [clang-analyzer-*, bugprone-*, -bugprone-reserved-identifier, -bugprone-easily-swappable-parameters]
WarningsAsErrors: "*"
