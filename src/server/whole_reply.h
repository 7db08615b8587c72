#pragma once

#include "protocol/replies/reply_text.h"
#include "server/caller.h"
#include "server/request_memory.h"
#include "server/task_queue.h"

namespace lockstep {

// Answers with a JSON body of any size. A large one counts towards `memory` until the client has
// read it. Throws what RequestMemory::Admit throws. Borrows `writers`.
void SendWholeReply(ReplyText json, const Caller& caller, RequestMemory& memory,
                    TaskQueue& writers);

}  // namespace lockstep
