#include "server/http/tls.h"

#include <string_view>
#include <system_error>
#include <utility>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/error.h"
#include "base/log.h"

namespace lockstep {
namespace {

// OpenSSL's first error is the cause; the rest say what it stopped.
void Require(bool ok, std::string_view flag, std::string_view value, std::string_view remedy) {
  const unsigned long code = ERR_peek_error();
  ERR_clear_error();
  if (ok) return;
  const char* reason = ERR_reason_error_string(code);
  std::string cause = reason == nullptr ? "it is not usable" : reason;
  if (ERR_SYSTEM_ERROR(code)) cause = std::generic_category().message(ERR_GET_REASON(code));
  throw ConfigError("{} {}: {}. {}", flag, value, cause, remedy);
}

void LoadIdentity(SSL_CTX* context, const TlsOptions& options) {
  // Without a callback, OpenSSL would ask the terminal for a key's password, and hang a service.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  const char* certificate = options.certificate->c_str();
  Require(SSL_CTX_use_certificate_chain_file(context, certificate) == 1, "--ssl-certfile",
          certificate, "Give a PEM file with the certificate, and then its chain.");
  const char* key = options.key ? options.key->c_str() : certificate;
  Require(SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1 &&
              SSL_CTX_check_private_key(context) == 1,
          options.key ? "--ssl-keyfile" : "There is no --ssl-keyfile, nor a key in", key,
          "Give the certificate's private key as PEM, without a password.");
}

void LoadAuthorities(SSL_CTX* context, const TlsOptions& options) {
  const char* file = options.authorities->c_str();
  Require(SSL_CTX_load_verify_file(context, file) == 1, "--ssl-ca-certs", file,
          "Give a PEM file with the certificates that may sign a client's.");
  if (!options.verifies_clients()) return;
  const bool required = options.client_certificate == ClientCertificate::kRequired;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | (required ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0),
                     nullptr);
  // Without a name for its sessions, OpenSSL fails a verified client that resumes one.
  constexpr unsigned char kName[] = "lockstep";
  SSL_CTX_set_session_id_context(context, kName, sizeof kName);
}

std::shared_ptr<SSL_CTX> Load(const TlsOptions& options) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!context) throw ConfigError("OpenSSL cannot serve TLS. Check its openssl.cnf.");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
  LoadIdentity(context.get(), options);
  if (options.authorities) LoadAuthorities(context.get(), options);
  if (options.ciphers) {
    Require(SSL_CTX_set_cipher_list(context.get(), options.ciphers->c_str()) == 1, "--ssl-ciphers",
            *options.ciphers, "`openssl ciphers` lists the names.");
  }
  return context;
}

}  // namespace

TlsContext::TlsContext(TlsOptions options)
    : options_(std::move(options)), versions_(ReadVersions()), context_(Load(options_)) {}

ssl_st* TlsContext::NewSession() {
  if (options_.refresh) Refresh();
  return SSL_new(context_.get());
}

TlsContext::Versions TlsContext::ReadVersions() const {
  Versions versions;
  std::error_code absent;
  for (const auto& file : {options_.certificate, options_.key, options_.authorities}) {
    if (file) versions.push_back(std::filesystem::last_write_time(*file, absent));
  }
  return versions;
}

// A certificate and its key are replaced one after the other, so a failure may be temporary.
void TlsContext::Refresh() {
  const Versions versions = ReadVersions();
  if (std::exchange(versions_, versions) == versions) return;
  try {
    context_ = Load(options_);
    LogInfo("New connections use the changed TLS files.");
  } catch (const ConfigError& error) {
    LogWarning("The TLS files have changed, but the old ones stay in use: {}", error.what());
  }
}

}  // namespace lockstep
