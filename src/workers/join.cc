#include "workers/join.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <algorithm>
#include <array>

#include "base/check.h"
#include "workers/wire.h"

namespace lockstep::workers {
namespace {

constexpr std::size_t kProofBytes = 32;
using Proof = std::array<unsigned char, kProofBytes>;

Proof Prove(Kind kind, std::string_view message, std::string_view nonce, std::string_view secret) {
  const std::string text =
      fmt::format("lockstep {} {} {}{}", ToIndex(kind), nonce.size(), nonce, message);
  Proof proof{};
  const unsigned char* made =
      HMAC(EVP_sha256(), std::string(secret).c_str(), Count(secret),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), proof.data(), nullptr);
  CHECK(made != nullptr, "OpenSSL has no HMAC with SHA-256");
  return proof;
}

}  // namespace

NumericFlags NumericFlagsOf(const ExecutorOptions& options) {
  NumericFlags flags;
  if (options.dtype) flags.emplace_back("--dtype", NameOf(*options.dtype));
  if (options.kv_cache_dtype) {
    flags.emplace_back("--kv-cache-dtype", NameOf(*options.kv_cache_dtype));
  }
  if (options.quantization != Quantization::kNone) {
    flags.emplace_back("--quantization", NameOf(options.quantization));
  }
  if (options.arithmetic) flags.emplace_back("--numerics", NameOf(*options.arithmetic));
  if (options.dummy_weights) flags.emplace_back("--load-format", "dummy");
  if (!options.hf_overrides.empty()) flags.emplace_back("--hf-overrides", options.hf_overrides);
  return flags;
}

std::string MakeNonce() {
  Proof random{};
  CHECK(RAND_bytes(random.data(), Count(random)) == 1, "OpenSSL has no random numbers");
  return std::string(BytesOf(random));
}

std::string Seal(Kind kind, std::string_view message, std::string_view nonce,
                 std::string_view secret) {
  return std::string(BytesOf(Prove(kind, message, nonce, secret))).append(message);
}

std::string_view Unseal(Kind kind, std::string_view sealed, std::string_view nonce,
                        std::string_view secret) {
  if (sealed.size() >= kProofBytes) {
    const std::string_view message = sealed.substr(kProofBytes);
    const Proof proof = Prove(kind, message, nonce, secret);
    if (CRYPTO_memcmp(proof.data(), sealed.data(), kProofBytes) == 0) return message;
  }
  throw WrongSecret(
      "The worker and the server have different secrets. Set LOCKSTEP_JOIN_SECRET to the same "
      "value "
      "on both.");
}

JoinRequest ParseJoinRequest(std::string_view body, std::string_view nonce,
                             std::string_view secret) {
  return Decode<JoinRequest>(Unseal(Kind::kJoin, body, nonce, secret));
}

std::optional<std::string> FindMismatch(const Credentials& credentials, const Terms& terms,
                                        const Checkpoints& digests) {
  const Launch& launch = terms.launch;
  for (const auto& [flag, value] : credentials.numeric) {
    const auto ours = std::ranges::find(launch.numeric, flag, &NumericFlags::value_type::first);
    if (ours != launch.numeric.end() && ours->second == value) continue;
    return fmt::format(
        "The worker has {} {}, and the server {}. Give both the same, or leave it out on the "
        "worker.",
        flag, value, ours == launch.numeric.end() ? "the default" : ours->second);
  }
  const auto differs = [](const char* what, const std::filesystem::path& folder,
                          const std::optional<ModelName>& ours) {
    return fmt::format(
        "The worker's {}, {}, is not the server's, {}: their configs or weights differ. Give both "
        "the same files.",
        what, folder.string(), ours ? ours->name : "none");
  };
  if (credentials.digests.model != digests.model) {
    return differs("checkpoint", credentials.host.folder, launch.model);
  }
  if (credentials.digests.drafter != digests.drafter) {
    return differs("drafter", credentials.host.drafter_folder.value_or("none"), launch.drafter);
  }
  const int node = credentials.node.value_or(1);
  if (node < 1 || node >= terms.nodes) {
    return fmt::format("The worker has --node-rank {}, but the server has --nnodes {}.", node,
                       terms.nodes);
  }
  if (credentials.local_rank < 0 || credentials.local_rank >= terms.ranks / terms.nodes) {
    return "The worker brings more ranks than a node has.";
  }
  return std::nullopt;
}

}  // namespace lockstep::workers
