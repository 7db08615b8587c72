#include "server/api_keys.h"

#include <strings.h>

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "base/check.h"

namespace lockstep {

ApiKeys::ApiKeys(const std::vector<std::string>& keys) {
  for (const std::string& key : keys) digests_.push_back(Hash(key));
}

ApiKeys::Digest ApiKeys::Hash(std::string_view key) {
  Digest digest{};
  const auto* bytes = reinterpret_cast<const unsigned char*>(key.data());
  CHECK(SHA256(bytes, key.size(), digest.data()) != nullptr, "OpenSSL has no SHA-256");
  return digest;
}

bool ApiKeys::Admit(std::string_view authorization) const {
  if (digests_.empty()) return true;
  constexpr std::string_view kScheme = "Bearer ";
  const std::string scheme(authorization.substr(0, kScheme.size()));
  if (strcasecmp(scheme.c_str(), std::string(kScheme).c_str()) != 0) return false;
  const Digest given = Hash(authorization.substr(kScheme.size()));
  bool admitted = false;
  for (const Digest& digest : digests_) {
    admitted |= CRYPTO_memcmp(digest.data(), given.data(), given.size()) == 0;
  }
  return admitted;
}

}  // namespace lockstep
