// Written by `hygiene hook install`, which replaces it. `hygiene hook remove opencode` deletes it.
import { spawn } from "node:child_process"

const PROGRAM = __PROGRAM__
const FLAGS = __FLAGS__

// Never rejects: no fault of hygiene's may break the agent.
const call = (event, input) =>
  new Promise((resolve) => {
    const result = { status: 0, out: "", err: "" }
    try {
      const child = spawn(PROGRAM[0], [...PROGRAM.slice(1), "opencode", event, ...FLAGS], { timeout: 15000 })
      child.stdout.on("data", (data) => (result.out += data))
      child.stderr.on("data", (data) => (result.err += data))
      child.on("error", () => resolve(result))
      child.on("close", (status) => resolve({ ...result, status }))
      child.stdin.on("error", () => {})
      child.stdin.end(JSON.stringify(input))
    } catch {
      resolve(result)
    }
  })

export const Hygiene = async ({ client, directory }) => {
  const started = new Map()
  const parents = new Map() // a subagent's session counts as its parent's
  const notices = new Map() // of a low disk, for after the command
  const blocked = new Set()
  const top = (id) => (parents.has(id) ? top(parents.get(id)) : id)
  const about = (id) => ({ session_id: id, cwd: directory })

  // A resumed session is never created, so any first sign of one starts it.
  const start = (id) => {
    if (!id) return {}
    if (!started.has(id)) {
      const answer = call("start", about(id)).then(({ out }) => JSON.parse(out))
      started.set(id, answer.catch(() => ({})))
    }
    return started.get(id)
  }

  const gate = async (id) => {
    const { status, err } = await call("turn", { ...about(id), stop_hook_active: blocked.delete(id) })
    if (status !== 2) return
    blocked.add(id)
    await client.session.promptAsync({ path: { id }, body: { parts: [{ type: "text", text: err }] } })
  }

  return {
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created") {
        const { id, parentID } = properties.info
        if (parentID) parents.set(id, parentID)
        else await start(id)
      } else if (type === "session.idle" && FLAGS.includes("--gate") && started.has(properties.sessionID)) {
        await gate(properties.sessionID).catch(() => {})
      }
    },
    "experimental.chat.system.transform": async ({ sessionID }, output) => {
      const context = (await start(top(sessionID))).hookSpecificOutput?.additionalContext
      if (context) output.system.push(context)
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (tool !== "bash" || !FLAGS.includes("--brake")) return
      const { status, out, err } = await call("command", { ...about(top(sessionID)), tool_input: args })
      if (status === 2 && err.startsWith("hygiene refused")) throw new Error(err)
      try {
        if (out) notices.set(callID, JSON.parse(out).hookSpecificOutput.additionalContext)
      } catch {}
    },
    "tool.execute.after": async ({ callID }, result) => {
      if (notices.has(callID) && result) result.output += `\n${notices.get(callID)}`
      notices.delete(callID)
    },
    "shell.env": async ({ sessionID }, output) => {
      Object.assign(output.env, (await start(top(sessionID))).env)
    },
    dispose: async () => {
      await Promise.all([...started.keys()].map((id) => call("end", about(id))))
    },
  }
}
