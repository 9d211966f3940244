" Written by `ckptctl setup`, which replaces or removes it. Connects Vim to ckpt.
" Channels reach Unix sockets since 8.2.4684.
if exists('g:loaded_ckpt') || !has('channel') || !has('patch-8.2.4684')
  finish
endif
let s:paths = json_decode("@PATHS@")
if s:paths.only !=# '' && stridx(getcwd() .. '/', s:paths.only .. '/') != 0
  finish
endif
let g:loaded_ckpt = 1

let s:session = printf('%x%x-vim', getpid(), localtime())
let s:session_dir = ''
let s:last_unsaved = []

" HTTP/1.0, so that the reply is not chunked and ends with the connection.
" Done gets the status and the body. Returns whether the daemon could be reached.
function! s:Request(line, body, Done) abort
  let received = []
  silent! let channel = ch_open('unix:' .. s:paths.socket, #{mode: 'raw',
        \ callback: {_, chunk -> add(received, chunk)},
        \ close_cb: {_ -> s:HandleReply(join(received, ''), a:Done)}})
  if !exists('l:channel') || ch_status(channel) !=# 'open'
    return 0
  endif
  let json = empty(a:body) ? '' : json_encode(a:body)
  call ch_setoptions(channel, #{noblock: 1})
  silent! call ch_sendraw(channel, printf("%s HTTP/1.0\r\ncontent-length: %d\r\n\r\n%s", a:line, len(json), json))
  return 1
endfunction

function! s:HandleReply(reply, Done) abort
  call a:Done(str2nr(a:reply[9:11]), a:reply[stridx(a:reply, "\r\n\r\n") + 4:])
endfunction

" Like s:Request, but starts the daemon if it is not running.
function! s:RequestOrStart(line, body, Done) abort
  if !s:Request(a:line, a:body, a:Done)
    let s:starting = job_start([s:paths.ckptctl, 'daemon', 'start'], #{
          \ env: extend(#{CKPT_HOME: ''}, s:paths.env), in_io: 'null', out_io: 'null', err_io: 'null', stoponexit: '',
          \ exit_cb: {... -> s:Request(a:line, a:body, a:Done) || a:Done(0, '')}})
  endif
endfunction

function! s:CurrentPath() abort
  return &buftype ==# '' && expand('%:p') =~# '^/' ? expand('%:p') : getcwd()
endfunction

function! s:SendEvent(Send, event) abort
  if s:session_dir !=# ''
    let body = #{path: s:session_dir, agent: 'vim', session: s:session, pid: getpid(), event: a:event}
    call a:Send('POST /v1/hooks', body, {... -> 0})
  endif
endfunction

function! s:Start() abort
  " Editing a commit message does not start a session.
  let s:session_dir = stridx(s:CurrentPath(), '/.git/') < 0 ? s:CurrentPath() : ''
  call s:SendEvent(function('s:RequestOrStart'), #{type: 'session-start'})
endfunction

function! s:ReportBuffers() abort
  let unsaved = map(getbufinfo(#{bufmodified: 1, buflisted: 1}), {_, buffer -> buffer.name ==# '' ? '[No Name]' : buffer.name})
  if unsaved !=# s:last_unsaved
    let s:last_unsaved = unsaved
    call s:SendEvent(function('s:Request'), #{type: 'buffers', unsaved: unsaved})
  endif
endfunction

augroup ckpt
  autocmd!
  autocmd VimEnter * call s:Start()
  " Without this, a save during an agent's command would count as the agent's.
  autocmd BufWritePost * call s:SendEvent(function('s:Request'), #{type: 'saved', file: expand('<afile>:p')})
  autocmd TextChanged,InsertLeave,BufWritePost,BufLeave,CursorHold * call s:ReportBuffers()
  autocmd VimLeavePre * call s:SendEvent(function('s:Request'), #{type: 'session-end'})
augroup END
if v:vim_did_enter
  call s:Start()
endif

function! s:Command(line, body, Show) abort
  call s:RequestOrStart(a:line, a:body, {status, reply -> status == 200 ? a:Show(reply) : s:ShowError(status, reply)})
endfunction

function! s:ShowError(status, reply) abort
  let failure = a:status ? json_decode(a:reply).error : #{message: 'the daemon does not answer', hint: ''}
  echohl ErrorMsg | echomsg 'ckpt: ' .. failure.message .. '. ' .. failure.hint | echohl None
endfunction

function! s:Scratch(lines, filetype) abort
  new
  call setline(1, a:lines)
  execute 'setlocal buftype=nofile bufhidden=wipe noswapfile nomodifiable nomodified filetype=' .. a:filetype
endfunction

function! s:ShowSaved(reply) abort
  let saved = json_decode(a:reply)
  echomsg 'ckpt: saved ' .. saved.id[:7] .. ' ' .. saved.name
endfunction

function! s:ShowList(reply) abort
  call s:Scratch(map(json_decode(a:reply).checkpoints, {_, checkpoint -> printf('%s  %-36s  %s',
        \ checkpoint.id[:7], checkpoint.name, join(map(checkpoint.changes, 'v:val.path')))}), 'ckpt')
endfunction

function! s:Save(name) abort
  let body = #{path: s:CurrentPath(), name: a:name ==# '' ? v:null : a:name, session: s:session}
  call s:Command('POST /v1/checkpoints', body, function('s:ShowSaved'))
endfunction

function! s:List() abort
  let path = s:CurrentPath()
  let encoded = join(map(range(len(path)), {_, n -> printf('%%%02X', char2nr(path[n]))}), '')
  call s:Command('GET /v1/checkpoints?limit=100&path=' .. encoded, {}, function('s:ShowList'))
endfunction

function! s:Diff(ref) abort
  let ref = a:ref !=# '' ? a:ref : &filetype ==# 'ckpt' ? getline('.')[:7] : 'latest'
  call s:Command('POST /v1/patch', #{path: s:CurrentPath(), from: ref},
        \ {patch -> s:Scratch(split(patch ==# '' ? 'No differences.' : patch, "\n"), 'diff')})
endfunction

command! -nargs=? CkptSave call s:Save(<q-args>)
command! CkptList call s:List()
command! -nargs=? CkptDiff call s:Diff(<q-args>)
