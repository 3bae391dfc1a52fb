//go:build unix

package downloadjob

import "syscall"

const noLinkOrWait = syscall.O_NOFOLLOW | syscall.O_NONBLOCK
