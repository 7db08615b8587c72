#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

struct ssl_ctx_st;  // NOLINT(readability-identifier-naming)
struct ssl_st;      // NOLINT(readability-identifier-naming)

namespace lockstep {

enum class ClientCertificate { kIgnored, kOptional, kRequired };

// The files are PEM.
struct TlsOptions {
  std::optional<std::filesystem::path> certificate;     // With its chain. Without it, TLS is off.
  std::optional<std::filesystem::path> key;             // By default, in the certificate's file.
  std::optional<std::filesystem::path> authorities;     // Who may sign a client's certificate.
  std::optional<ClientCertificate> client_certificate;  // By default it is ignored.
  std::optional<std::string> ciphers;                   // For TLS 1.2, in OpenSSL's notation.
  bool refresh = false;                                 // Read the files again when they change.

  bool verifies_clients() const {
    return client_certificate && client_certificate != ClientCertificate::kIgnored;
  }
};

// A server's certificate and settings, for TLS 1.2 and later. One thread.
class TlsContext {
 public:
  // Throws ConfigError.
  explicit TlsContext(TlsOptions options);

  // OpenSSL's state for one connection, which the caller owns; null if memory is short.
  ssl_st* NewSession();

 private:
  using Versions = std::vector<std::filesystem::file_time_type>;

  Versions ReadVersions() const;
  void Refresh();

  const TlsOptions options_;
  Versions versions_;  // Of the files, when they were last read.
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace lockstep
