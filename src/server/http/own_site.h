#pragma once

#include <string>
#include <string_view>

namespace lockstep {

// Tells the server's own web page from the pages of other sites.
struct OwnSite {
  bool tls = false;
  // Any site can point its name at 127.0.0.1, and its pages then have the origin under which they
  // reach the server. Where only loopback guards the server, such a name must not count as its own.
  bool only_local_names = false;
  std::string host;  // As --host gave it. It counts as a local name.

  // Takes a request's Origin and Host headers.
  bool Includes(std::string_view origin, std::string_view authority) const;
};

}  // namespace lockstep
