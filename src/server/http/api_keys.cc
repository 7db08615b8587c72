#include "server/http/api_keys.h"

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

std::optional<ClientId> ApiKeys::Find(std::string_view key) const {
  const Digest given = Hash(key);
  std::optional<ClientId> client;
  for (int i = 0; i < Count(digests_); ++i) {
    if (CRYPTO_memcmp(digests_[i].data(), given.data(), given.size()) == 0) client = ClientId{i};
  }
  return client;
}

std::optional<ClientId> ApiKeys::Identify(const HttpRequest& request) const {
  if (digests_.empty()) return ClientId{};
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view authorization = request.Header("authorization");
  const std::string scheme(authorization.substr(0, kScheme.size()));
  if (strcasecmp(scheme.c_str(), std::string(kScheme).c_str()) == 0) {
    if (const auto client = Find(authorization.substr(kScheme.size()))) return client;
  }
  return Find(request.Header("x-api-key"));
}

}  // namespace lockstep
