-- Written by `ckptctl setup`, which replaces or removes it. Connects Neovim to ckpt.
local paths = vim.json.decode("@PATHS@")
local uv = vim.uv or vim.loop

local is_enabled = paths.only == "" or vim.startswith(vim.fn.getcwd() .. "/", paths.only .. "/")
if vim.g.loaded_ckpt or not is_enabled then
  return
end
vim.g.loaded_ckpt = true

local TIMEOUT_MS = 30000
local session = ("%x%x-nvim"):format(vim.fn.getpid(), os.time())
local session_dir

-- HTTP/1.0, so that the reply is not chunked and ends with the connection.
-- `done` gets the status and the body, or nothing if there was no answer.
local function request(line, body, done)
  local pipe, timer, received = uv.new_pipe(), uv.new_timer(), {}
  local function finish()
    if pipe:is_closing() then
      return
    end
    pipe:close()
    timer:close()
    local status, reply = table.concat(received):match("^HTTP/1%.%d (%d+).-\r\n\r\n(.*)$")
    vim.schedule(function()
      done(tonumber(status), reply)
    end)
  end
  local json = body and vim.json.encode(body) or ""
  timer:start(TIMEOUT_MS, 0, finish)
  pipe:connect(paths.socket, function(failed)
    if failed then
      return finish()
    end
    pipe:write(("%s HTTP/1.0\r\ncontent-length: %d\r\n\r\n%s"):format(line, #json, json))
    pipe:read_start(function(_, chunk)
      if chunk then
        table.insert(received, chunk)
      else
        finish()
      end
    end)
  end)
end

-- Like `request`, but starts the daemon if it is not running.
local function request_or_start(line, body, done)
  request(line, body, function(status, reply)
    if status or vim.fn.executable(paths.ckptctl) == 0 then
      return done(status, reply)
    end
    vim.fn.jobstart({ paths.ckptctl, "daemon", "start" }, {
      env = vim.tbl_extend("force", { CKPT_HOME = "" }, paths.env),
      on_exit = function()
        request(line, body, done)
      end,
    })
  end)
end

local function current_path()
  local name = vim.api.nvim_buf_get_name(0)
  return vim.bo.buftype == "" and vim.startswith(name, "/") and name or vim.fn.getcwd()
end

-- Waits up to `wait_ms` for the reply. Without `wait_ms` it does not wait.
local function send_event(send, event, path, wait_ms)
  local answered = false
  local body = { path = path, agent = "nvim", session = session, pid = vim.fn.getpid(), event = event }
  if wait_ms then
    local seconds, micros = uv.gettimeofday()
    body.deadline_ms = seconds * 1000 + math.floor(micros / 1000) + wait_ms
  end
  send("POST /v1/hooks", body, function()
    answered = true
  end)
  if wait_ms then
    vim.wait(wait_ms, function()
      return answered
    end, 2)
  end
end

local last_unsaved = ""
local function report_buffers(wait_ms)
  local unsaved = {}
  for _, buffer in ipairs(vim.fn.getbufinfo({ bufmodified = 1, buflisted = 1 })) do
    table.insert(unsaved, buffer.name ~= "" and buffer.name or "[No Name]")
  end
  if session_dir and table.concat(unsaved, "\n") ~= last_unsaved then
    last_unsaved = table.concat(unsaved, "\n")
    send_event(request, { type = "buffers", unsaved = unsaved }, session_dir, wait_ms)
  end
end

local function start()
  -- Editing a commit message does not start a session.
  if not current_path():find("/.git/", 1, true) then
    session_dir = current_path()
    send_event(request_or_start, { type = "session-start" }, session_dir)
  end
end

local group = vim.api.nvim_create_augroup("ckpt", {})
local function on(events, action)
  vim.api.nvim_create_autocmd(events, {
    group = group,
    callback = function()
      action()
    end,
  })
end
on("VimEnter", start)
-- Without this, a save during an agent's command would count as the agent's.
vim.api.nvim_create_autocmd("BufWritePost", {
  group = group,
  callback = function(written)
    if session_dir then
      send_event(request, { type = "saved", file = vim.fn.fnamemodify(written.file, ":p") }, session_dir)
    end
  end,
})
on({ "TextChanged", "InsertLeave", "BufWritePost", "BufLeave", "CursorHold" }, report_buffers)
on("VimLeavePre", function()
  report_buffers(100)
  if session_dir then
    send_event(request, { type = "session-end" }, session_dir, 100)
  end
end)
if vim.v.vim_did_enter == 1 then
  start()
end

local apply_rename = vim.lsp.handlers["textDocument/rename"]
vim.lsp.handlers["textDocument/rename"] = function(failure, edit, context, ...)
  if edit and not failure then
    local message = "rename to " .. tostring(vim.tbl_get(context or {}, "params", "newName") or "a new name")
    send_event(request_or_start, { type = "trigger", kind = "pre-refactor", message = message }, current_path(), 1000)
  end
  return apply_rename(failure, edit, context, ...)
end

local function command(name, send, show)
  vim.api.nvim_create_user_command(name, function(call)
    local line, body = send(call.args ~= "" and call.args or nil)
    request_or_start(line, body, function(status, reply)
      if status == 200 then
        return show(reply)
      end
      local is_json, failure = pcall(vim.json.decode, reply or "")
      local cause = is_json and failure.error.message .. ". " .. failure.error.hint
      vim.notify("ckpt: " .. (cause or "the daemon does not answer"), vim.log.levels.ERROR)
    end)
  end, { nargs = "?" })
end

local function scratch(lines, filetype)
  vim.cmd("new")
  vim.api.nvim_buf_set_lines(0, 0, -1, false, lines)
  vim.cmd("setlocal buftype=nofile bufhidden=wipe noswapfile nomodifiable nomodified filetype=" .. filetype)
end

command("CkptSave", function(name)
  return "POST /v1/checkpoints", { path = current_path(), name = name, session = session }
end, function(reply)
  local saved = vim.json.decode(reply)
  vim.notify(("ckpt: saved %s %s"):format(saved.id:sub(1, 8), saved.name))
end)

command("CkptList", function()
  local path = current_path():gsub("[^%w/]", function(byte)
    return ("%%%02X"):format(byte:byte())
  end)
  return "GET /v1/checkpoints?limit=100&path=" .. path
end, function(reply)
  local lines = {}
  for _, checkpoint in ipairs(vim.json.decode(reply).checkpoints) do
    local changed = vim.tbl_map(function(change)
      return change.path
    end, checkpoint.changes)
    local line = ("%s  %-36s  %s"):format(checkpoint.id:sub(1, 8), checkpoint.name, table.concat(changed, " "))
    table.insert(lines, (line:gsub("%c", "?")))
  end
  scratch(lines, "ckpt")
end)

command("CkptDiff", function(ref)
  local under_cursor = vim.bo.filetype == "ckpt" and vim.api.nvim_get_current_line():sub(1, 8) or nil
  return "POST /v1/patch", { path = current_path(), from = ref or under_cursor }
end, function(patch)
  scratch(vim.split(patch ~= "" and patch or "No differences.", "\n", { plain = true }), "diff")
end)
