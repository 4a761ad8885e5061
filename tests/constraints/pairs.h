#pragma once

#include <vector>

struct Pair {
  const char* argument;  // what the report must name
  const char* description;
  int (*call)(bool is_good);
};
using Pairs = std::vector<Pair>;

// Each group runs in a process of its own.
std::vector<Pairs> groups_of_pairs();
