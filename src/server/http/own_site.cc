#include "server/http/own_site.h"

#include <arpa/inet.h>

#include <cctype>

namespace lockstep {
namespace {

std::string Lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string WithoutPort(const std::string& authority) {
  const std::size_t colon = authority.rfind(':');
  const bool has_port = colon != std::string::npos &&
                        authority.find_first_not_of("0123456789", colon + 1) == std::string::npos;
  return has_port ? authority.substr(0, colon) : authority;
}

// These names mean this machine, whatever any name server says.
bool IsLoopbackName(const std::string& name) {
  in_addr address{};
  return name == "localhost" || name.ends_with(".localhost") || name == "[::1]" ||
         (name.starts_with("127.") && inet_pton(AF_INET, name.c_str(), &address) == 1);
}

}  // namespace

bool OwnSite::Includes(std::string_view origin, std::string_view authority) const {
  const std::string own = Lowered(authority);
  if (own.empty() || Lowered(origin) != (tls ? "https://" : "http://") + own) return false;
  const std::string name = WithoutPort(own);
  return !only_local_names || IsLoopbackName(name) || name == Lowered(host);
}

}  // namespace lockstep
