#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// The bearer tokens that are accepted. With none, every request is.
class ApiKeys {
 public:
  explicit ApiKeys(const std::vector<std::string>& keys);

  // Takes the Authorization header. How long this takes says nothing of a key, even its length.
  bool Admit(std::string_view authorization) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  static Digest Hash(std::string_view key);

  std::vector<Digest> digests_;
};

}  // namespace lockstep
