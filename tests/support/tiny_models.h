#pragma once

#include <string>
#include <vector>

// What tools/reference/tiny_models.py has written. Tests of all families take their lists from
// here.
namespace lockstep::test {

// The checkpoints in tests/fixtures/models, by name.
std::vector<std::string> TinyFamilies();

// Those of them that hold an MTP head, with the logits that tools/reference/tiny_mtp.py expects.
std::vector<std::string> TinyFamiliesWithMtp();

// The names under which transformers' results are kept: each family's, and those of its variants.
std::vector<std::string> TinyCases();

}  // namespace lockstep::test
